from pathlib import Path


def evaluate(program):
    value = program.value()
    return {"score": value * int(Path("scale.txt").read_text()), "feedback": f"It gave {value:>3}."}
