"""The history. Writes go `Recorder` → `Writer` → `Store`; reads go through `RecordReader`."""
