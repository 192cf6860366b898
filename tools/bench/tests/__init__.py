"""Tests of the front end. Their figures are made up, and no GPU is involved."""
