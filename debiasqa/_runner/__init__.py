"""The steps that the commands are made of, one file each: load, train, calibrate, save and evaluate.

`task.py` has the records that the steps hand to each other, and `inputs.py` chooses their questions.
"""
