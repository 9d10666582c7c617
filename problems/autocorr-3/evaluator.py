from skerry.problems.shared import steps

verify = steps.third_inequality
evaluate = steps.evaluator_for(verify)
draw = steps.draw
