"""hmpd events"""

import argparse
import json

from hmpd.cli.client_options import add_client_options
from hmpd.service.api import queries
from hmpd.service.screens.events import event_lines

add_arguments = add_client_options


def run(args: argparse.Namespace) -> int:
    previous = None
    for event in queries.events(args.runtime_dir):
        for line in [json.dumps(event)] if args.json else event_lines(event, previous):
            print(line, flush=True)
        previous = event
    return 0
