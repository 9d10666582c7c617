from skerry.problems.shared import steps

verify = steps.third_inequality_absolute
evaluate = steps.evaluator_for(verify)
draw = steps.draw
