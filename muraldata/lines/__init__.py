"""Line drawings (bilateral filter, DexiNed, threshold) and Canny sketches."""
