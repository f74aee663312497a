"""The sender, which streams a microphone or a pipe to a monitor on another machine."""
