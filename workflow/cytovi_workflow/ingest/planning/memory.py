"""What planning found in each file, kept so that a new file does not have the others opened."""

import hashlib
import pickle
from collections.abc import Callable, Iterable, Mapping


class Memory:
    def __init__(self, states: Mapping[str, str], earlier: Mapping[str, bytes]) -> None:
        """A sample's state changes with its request, its files and the code."""
        self.states, self.earlier = states, earlier
        self.used: dict[str, bytes] = {}

    def recall[T](self, find: Callable[[], T], names: Iterable[str], given: Iterable[str]) -> T:
        """The result of `find`, which rests on nothing but these samples and the `given` texts."""
        parts = [find.__name__, *(self.states[name] for name in names), *given]
        key = hashlib.sha256("\n".join(parts).encode()).hexdigest()
        if key in self.earlier:
            self.used[key] = self.earlier[key]
            return pickle.loads(self.earlier[key])
        found = find()
        self.used[key] = pickle.dumps(found)
        return found
