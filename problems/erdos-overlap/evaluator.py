from skerry.problems.shared import steps

verify = steps.minimum_overlap
evaluate = steps.evaluator_for(verify)
draw = steps.draw
