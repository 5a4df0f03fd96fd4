"""Spends the accuracy that a build may lose on a quicker cloud model."""

from dataclasses import replace

from edgesift_tools.task import Task
from edgesift_tools.teachers.lighter import lighter


def economised(task: Task, *, quantize: bool) -> Task:
    if not quantize:
        return task
    return replace(task, teacher=lighter(task.teacher, task.fitting, task.held_out, by_labels=task.against == "labels"))
