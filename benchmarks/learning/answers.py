def describe_answers(runs: list, unseen: list) -> str:
    return ""
