"""Tests of evidence, one a file. Each measures, says whether it holds, and explains itself."""
