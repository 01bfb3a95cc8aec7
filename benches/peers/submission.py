"""What a submission costs beside Mesa's drivers, and whether the rival paths are fair."""


def pipelining_gain() -> float:
    raise NotImplementedError
