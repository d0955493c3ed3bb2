"""Self-supervised pretraining of Wav2Vec2 at 44.1 kHz, as in the OpenWhistle paper."""
