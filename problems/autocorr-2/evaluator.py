from skerry.problems.shared import steps

verify = steps.second_inequality
evaluate = steps.evaluator_for(verify)
draw = steps.draw
