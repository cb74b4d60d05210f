"""Data that the operator, workers and the client share: the spec, stages, reasons and places."""

import os

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep  # of all of `kreduce`
