"""Generated houses, rendered with MuJoCo. This is ground truth, which agents may not import."""
