"""Classes, Python's own objects and NumPy's arrays. The right values are written out, as in test_modules.py."""

import copy
import gc
import pickle
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch


def test_constructors_methods_and_properties(module):
    point = module.Point(y=2, x=1)
    assert (point.sum(), point.sum(more=1.0), module.Point(1).y, module.Point("7").x) == (3, 4, 0.5, 7)
    assert point.shift(1).shift(point) is point
    point.twice += 2
    assert (point.x, repr(point), module.Point.sum(point), module.Point.Side.Left.name) == (5, "at 5 ", 7, "Left")
    assert (point == module.Point(5), point != module.Point(5), point == 5) == (True, False, False)
    assert (module.Point.__doc__, module.Point.__module__) == ("A place", module.__name__)
    assert pickle.loads(pickle.dumps(point)) == copy.deepcopy(point) == point


@pytest.mark.parametrize(
    ("code", "error"),
    [
        *((code, TypeError) for code in ["Point()", "Point(1.5)", "Animal()"]),
        *((code, TypeError) for code in ["hash(Point(1))", "Point.sum(Dog())", "Point.sum(None)", "unnamed()"]),
        *((code, TypeError) for code in ["dumps(Dog())", "Path(Point(1), []).weights = [1]", "Path(Point(1), [1])"]),
        ("Point(1).sum(float32(1))", TypeError),
        ("Point(1).y = 1", AttributeError),
        ("Point(1).other = 1", AttributeError),
        ("Point('a')", ValueError),
        ("through_object(1)", RuntimeError),
    ],
)
def test_what_is_refused(module, code, error):
    with pytest.raises(error):
        exec(code, vars(module) | {"dumps": pickle.dumps, "float32": np.float32})


def test_a_field_is_the_objects_own_and_keeps_it_alive(module):
    module.fixed_point().x = 3
    gc.collect()
    before = module.Point.living()
    path = module.Path(module.Point(1), [module.Point(2)])
    path.copy_of_start().x = 9
    path.start.x, path.weights, path.data, path.note = 5, (1, 2), (data := torch.ones(1)), "mine"
    path.stops[0].x += 1
    assert (path.start.x, path.stops[0].x, path.weights, path.data is data, path.borrowed) == (5, 3, [1, 2], True, None)
    path.borrow(module.new_point())
    start, gone = path.start, weakref.ref(path)
    assert (path.start is start, module.Point.living() - before) == (True, 3)
    del path
    assert (gone() is None, start.x) == (False, 5)
    del start
    assert (gone(), module.Point.living() - before, module.fixed_point().x) == (None, 0, 3)


def test_bases_and_shared_pointers(module):
    class Puppy(module.Dog):
        pass

    module.adopt(dog := Puppy())
    assert module.adopt(module.Dog()) is dog
    again = module.adopt(None)
    assert (type(again), again.noise(), again.legs, isinstance(again, module.Animal)) == (module.Dog, "woof", 4, True)
    assert (isinstance(module.Cat(), module.Animal), module.adopt(None)) == (True, None)


def test_copies_and_moves(module):
    point = module.Point(1)
    named = module.by_value(point, module.Point(2), {"q": point})
    assert ({key: each.x for key, each in named.items()}, point.x) == ({"p": 3, "q": 1}, 1)
    assert (module.unique().number(), module.uniques()[0][0].number()) == (1, 2)
    assert (module.through_object(point) is point, point.x) == (True, 2)


def test_attributes_items_and_conversions(module, capsys):
    objects, given = module.objects, SimpleNamespace(items=np.array([1.5, 2]))
    assert objects.summary(given) == {"given": given, "sum": 3.5, "letters": ["a", "È"], "has": True}
    assert (given.seen, given.other, objects.__doc__) == (1.5, None, "Python's own")
    assert repr(objects.constants) == r"(4294967295, 0.5, True, None, 'a', b'b\x00', 'c')"
    assert repr(objects.converted("2")) == """('2', 2, 2.0, True, "'2'", '2 ')"""
    assert objects.turned({"a": 1, "b": 2}) == ({1: "a", 2: "b"}, (["a", "b"], 2, False, True, False, True, False))
    assert objects.tables({1: (2,)}, torch.device("cuda:1")) == ({1: [2]}, torch.device("cuda:1"))
    kinds = {"list": [], "tuple": (), "dict": {}, "str": "", "bytes": b"", "bool": True, "int": 1, "float": 1.0}
    kinds |= {"none": None, "sequence": range(1), "iterable": set(), "function": len, "object": ...}
    assert list(map(objects.kind, kinds.values())) == list(kinds)
    objects.say()
    assert capsys.readouterr().out == "a-1\n"


def test_objects_keep_their_counts(module):
    given = SimpleNamespace(items=[1.5])
    module.objects.summary(given)
    before = sys.getrefcount(given), sys.getrefcount(given.items), sys.getrefcount(given.seen)
    for _ in range(10):
        module.objects.summary(given)
        module.objects.turned({given.seen: 1})
    assert (sys.getrefcount(given), sys.getrefcount(given.items), sys.getrefcount(given.seen)) == before


def test_calling_python_and_its_errors(module):
    objects = module.objects
    assert objects.call(lambda tensor, by: tensor.resize_(by), torch.ones(5))[1:] == (5, 2)
    assert objects.call(lambda tensor, by: {}[by], torch.ones(1)) == ("caught 1",)
    assert objects.from_a_thread(lambda number: number + 1, int) == 3
    with pytest.raises(ZeroDivisionError):
        objects.call(lambda tensor, by: by / 0, torch.ones(1))
    with pytest.raises(AttributeError):
        objects.summary(1)
    for number, error in enumerate(
        [ValueError, IndexError, KeyError, TypeError, AttributeError, StopIteration, RuntimeError]
    ):
        with pytest.raises(error):
            objects.throw(number)


def test_an_array_is_itself_or_a_copy(module):
    arrays, given = module.arrays, np.arange(6, dtype="f4").reshape(2, 3).T
    assert arrays.any(given)[0] is arrays.floats(given)[0] is given
    assert arrays.any(given)[1:] == ([4, 12], 6, 4, 24, True, 0, "f")
    assert arrays.floats(given.astype("f8"))[1:] == ([4, 12], 6, 4, 24, True, 0, "f")
    assert arrays.in_columns([[1.5, 2], [3, 4]])[1:] == ([8, 16], 4, 8, 32, True, 0, "i")
    assert arrays.safely(given.astype("i2"))[1:] == ([8, 4], 6, 4, 24, True, 1, "i")
    assert [arrays.which(np.ones(1, kind)) for kind in ("u1", "?", "f4", "f8")] == ["byte", "bool", "float", "float"]
    assert arrays.request(given) == (True, 4, 6, "f", 2, [3, 2], [4, 12], False)
    for function, wrong in [(arrays.any, [1]), (arrays.safely, given), (arrays.floats, "a")]:
        with pytest.raises(TypeError):
            function(wrong)


def test_elements_are_written_where_they_lie(module):
    module.arrays.write(given := np.arange(4.0).reshape(2, 2).T, 1)
    assert given.tolist() == [[1, 12], [22, 3]]
    for wrong, row, error in [
        (given, 2, IndexError),
        (given[0], 0, ValueError),
        (np.broadcast_to(1.0, (2, 2)), 0, ValueError),
    ]:
        with pytest.raises(error):
            module.arrays.write(wrong, row)


def test_new_arrays(module):
    *made, size = module.arrays.made()
    rows, columns = [[1, 2, 3], [4, 5, 6]], [[1, 3, 5], [2, 4, 6]]
    assert [each.tolist() for each in made] == [[0, 1, 2], [[1, 2]], [], rows, columns, [1, 2], [1, 2], [1, 3, 5]]
    assert ([each.dtype.char for each in made], made[4].strides, size) == (list("iiffffff"), (4, 8), 2)
    before, lent = module.arrays.freed(), module.arrays.lent()[1:]
    assert (lent.tolist(), module.arrays.freed()) == ([2], before)
    del lent
    assert module.arrays.freed() == before + 1
