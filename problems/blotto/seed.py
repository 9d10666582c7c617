import random

# EVOLVE-BLOCK-START
def divide(theirs):
    return [4, 4, 4, 4, 4]
# EVOLVE-BLOCK-END
