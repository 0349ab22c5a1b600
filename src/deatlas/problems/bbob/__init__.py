"""The 24 noiseless BBOB functions of COCO (Hansen, Finck, Ros and Auger, 2009)."""
