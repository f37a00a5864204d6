"""`oodcast cache`: the place and the size of what `estimate` keeps."""

from argparse import Namespace

from rich.filesize import decimal

from oodcast.harness.store.user_cache import cache_folder, cached_files, limit_bytes, trim


def main(arguments: Namespace) -> int:
    if arguments.clear:
        trim(-1)
    files = cached_files()
    print(
        f"{cache_folder()}: {decimal(sum(files.values()))} of at most {decimal(limit_bytes())}, in {len(files):,} files"
    )
    return 0
