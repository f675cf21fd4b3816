"""hmpd events"""

import argparse
import json

from hmpd.cli.asking import add_client_options
from hmpd.service import screens
from hmpd.service.client import follow

add_arguments = add_client_options


def run(args: argparse.Namespace) -> int:
    previous = None
    for event in follow(args.runtime_dir):
        for line in [json.dumps(event)] if args.json else screens.event_lines(event, previous):
            print(line, flush=True)
        previous = event
    return 0
