"""Where bytes lie: in a file, an object in a bucket, a member of an archive, a cell of a table, or memory.

Each is known by an absolute path, in which an archive or a table is a folder: `/data/shard-0.tar/a/b.flac`,
`/data/train.parquet/audio/12`. `files.py` lists, stamps and opens any of them, `known.py` holds the
versions that have been seen, and `runs.py` orders reads.
"""
