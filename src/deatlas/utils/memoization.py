"""A cache whose entries live only as long as the object that they were computed from."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Concatenate
from weakref import WeakKeyDictionary


def cache_per_object[Owner, **Arguments, Result](
    function: Callable[Concatenate[Owner, Arguments], Result],
) -> Callable[Concatenate[Owner, Arguments], Result]:
    """Like `functools.cache`, with a weak reference to the first argument.

    An objective function holds the user's data, which `functools.cache` would keep until the
    process ends. The other arguments and the result must not refer to the first argument.
    """
    caches: WeakKeyDictionary[Owner, dict[Hashable, Result]] = WeakKeyDictionary()

    @wraps(function)
    def get_cached(owner: Owner, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        results, key = caches.setdefault(owner, {}), (args, *kwargs.items())
        if key not in results:
            results[key] = function(owner, *args, **kwargs)
        return results[key]

    return get_cached
