# EVOLVE-BLOCK-START
def formula(won, in_lava, took_key, closer, bumped):
    return 1.0 * won
# EVOLVE-BLOCK-END

def observe(state):
    bearing = [(offset > 0) - (offset < 0) for offset in state["target"]]
    return bearing + [cell == "." for cell in "".join(state["view"])[1::2]]

def reward(state, action, after, outcome):
    took_key = after["has_key"] > state["has_key"]
    closer = took_key or sum(map(abs, after["target"])) < sum(map(abs, state["target"]))
    return formula(*map(float, (outcome == "goal", outcome == "lava", took_key, closer, state == after)))
