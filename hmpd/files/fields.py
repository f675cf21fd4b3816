"""The former place of `hmpd.fields`."""

from hmpd.fields import *  # noqa: F403
