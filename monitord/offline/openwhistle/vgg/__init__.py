"""The screener of the OpenWhistle paper: VGG16 on pictures of 0.4 s."""
