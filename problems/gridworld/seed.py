# EVOLVE-BLOCK-START
def observe(state):
    return state["target"]

def reward(state, action, after, outcome):
    return 1.0 if outcome == "goal" else 0.0
# EVOLVE-BLOCK-END
