"""Files in and out: readers, header detection, type inference and writers. It knows nothing of models."""
