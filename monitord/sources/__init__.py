"""Where samples come from: sound cards, files, fibres, sockets and a simulator."""
