"""The recorder inside other libraries' trainers."""
