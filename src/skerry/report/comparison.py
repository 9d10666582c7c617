def curves_of(runs):
    return []


def verdicts_of(folders):
    return []
