"""What a coding agent's tool calls do, as acts on files, programs and the network. It is the same for every host."""
