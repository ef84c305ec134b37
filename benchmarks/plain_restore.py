"""The baseline of restore, PatchMatch on a file: plain_restore.py IMAGE MASK RESULT"""

import sys

import cv2
import patchmatch

if __name__ == "__main__":
    image, mask, result = sys.argv[1:]
    holes = cv2.imread(mask, cv2.IMREAD_GRAYSCALE) > 127
    cv2.imwrite(result, patchmatch.inpaint(cv2.imread(image), holes, patch_size=3))
