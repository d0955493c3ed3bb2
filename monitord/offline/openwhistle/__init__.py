"""The OpenWhistle corpus, categories, pretraining and benchmark."""
