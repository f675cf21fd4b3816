from hmpd.ports import Policy


class Cmac(Policy):
    pass
