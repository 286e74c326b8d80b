"""What every folder uses: the type of arrays, messages, the console and safe writing of files."""
