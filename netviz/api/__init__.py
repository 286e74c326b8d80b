"""The public functions that turn runs into pictures and documents."""
