def is_faster(x, kernel, resample):
    return False
