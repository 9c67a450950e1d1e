"""The same as `gsgan train`."""

from gsgan_launcher import main

if __name__ == "__main__":
    main("train")
