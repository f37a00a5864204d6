import sys

from oodcast.harness.cli import main

sys.exit(main())
