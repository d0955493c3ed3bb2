import subprocess
import sys

import numpy as np

from monitord.offline.openwhistle import baselines
from tests.openwhistle.dolphins import sung

# On import librosa compiles kernels for half a minute, and these features use none of them.
LIBROSA = """
import sys, numba, numpy as np
numba.jit = numba.vectorize = numba.guvectorize = numba.stencil = lambda *args, **options: lambda f: f
import librosa
from librosa import feature
rows = []
for y in np.load(sys.argv[1]).values():
    sound = {"y": y, "sr": 44100}
    names = "centroid", "bandwidth", "contrast", "rolloff"
    spectral = [getattr(feature, f"spectral_{name}")(**sound) for name in names]
    mels = librosa.power_to_db(feature.melspectrogram(**sound), ref=np.max)
    rows.append(np.vstack([*spectral, feature.mfcc(**sound, n_mfcc=13), mels]).mean(axis=1))
np.save(sys.argv[2], rows)
"""


def test_baselines_match_librosa(tmp_path):
    rng = np.random.default_rng(0)
    whistle = sung("loops", rng, 44_100)
    clips = [whistle, np.pad(whistle, 70_000), whistle[5000:5700], np.zeros(3000, np.float32)]
    np.savez(tmp_path / "clips.npz", *clips)
    subprocess.run(
        [sys.executable, "-c", LIBROSA, tmp_path / "clips.npz", tmp_path / "theirs.npy"], check=True
    )
    kinds = baselines.spectral, baselines.mfcc, baselines.spectrogram
    ours = [np.concatenate([kind(clip) for kind in kinds]) for clip in clips]
    np.testing.assert_allclose(ours, np.load(tmp_path / "theirs.npy"), rtol=1e-4, atol=2e-3)
