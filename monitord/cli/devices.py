"""`monitord devices`: the sound cards that a `soundcard` source can name."""

import argparse
import sys

from monitord.cli.output import add_json_flag, print_json, print_table
from monitord.sources.portaudio import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    sounddevice = load()
    inputs = [
        {
            "index": device["index"],
            "name": device["name"],
            "driver": sounddevice.query_hostapis(device["hostapi"])["name"],
            "channels": device["max_input_channels"],
            "rate_hz": round(device["default_samplerate"]),
            "default": device["index"] == sounddevice.default.device[0],
        }
        for device in sounddevice.query_devices()
        if device["max_input_channels"]
    ]
    if not inputs:
        print(
            "No sound card has a free input. Is one plugged in, and is this user in the audio group?",
            file=sys.stderr,
        )
    elif args.json:
        for device in inputs:
            print_json({"type": "device", "schema": 1, **device})
    else:
        rows = ([*(device | {"default": "yes" if device["default"] else ""}).values()] for device in inputs)
        print_table(["Number", "Name", "Driver", "Channels", "Usual rate (Hz)", "Default"], rows)
    return 0
