"""The steps that bring a bench back to where a run broke off."""

from labctl.core.steps import Action, Ask, LoadPart, Measure, Play, Set, Wait

from .tasks import Task

# As within one Set.
_ORDER = ("temperature", "pressure", "angle", "bias")


class Restorer:
    """Is shown the steps that were done, and keeps those that still matter, in their order."""

    def __init__(self) -> None:
        self._kept: dict[str, list[Action]] = {}
        self._history: list[Action] = []
        self._newest = ""
        self._has_played = False

    def note(self, task: Task) -> None:
        action = task.action
        if not getattr(action, "continues", False):
            self._history.clear()
        match action:
            case Set():
                for name in sorted(action.targets(), key=_ORDER.index):
                    self._keep(name, Set(**{name: action.targets()[name]}))
            case LoadPart():
                self._keep("part", action)
            case Ask(message) if not self._has_played and task.unit is None:
                self._keep(f"ask {message}", action)
            case Wait() if self._newest:
                # A soak belongs to the change before it.
                self._kept[self._newest].append(action)
            case Play() | Measure():
                self._history.append(action)
                self._newest, self._has_played = "", True

    def steps(self, following: Action) -> list[list[Task]]:
        kept = (
            v for k, v in self._kept.items() if k != "part" or not isinstance(following, LoadPart)
        )
        steps = [[Task(action)] for actions in kept for action in actions]
        if getattr(following, "continues", False):
            steps.append([Task(action, opens=False) for action in self._history])
        return steps

    def _keep(self, key: str, action: Action) -> None:
        self._kept.pop(key, None)
        self._kept[key], self._newest = [action], key
