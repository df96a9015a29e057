def benchmark() -> None:
    pass
