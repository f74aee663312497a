"""Audio input from microphones, files and senders, converted to 16 kHz mono float32."""
