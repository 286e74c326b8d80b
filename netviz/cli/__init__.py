"""Flags and messages. Heavy imports wait inside the commands, so that --help is instant."""
