"""What a result records of a plugin's class: its title, cost and revision."""

import pytest
import torch

from debiasqa import Plugin, hookimpl
from debiasqa._plugins.registry import adopt, load
from debiasqa_plugins.confreg import ConfidenceRegularization


class Bare(Plugin):
    @hookimpl
    def loss(self):
        return None


def described(loaded):
    record = loaded.record()
    return record.title, record.cost, record.revision


def test_the_record_has_what_the_class_declares():
    class Declared(Bare):
        title = "my method"
        cost = "a second pass"
        revision = 3

    assert described(adopt(Declared())) == ("my method", "a second pass", 3)
    assert described(adopt(Bare())) == (Plugin.title, Plugin.cost, Plugin.revision) == ("", "", 1)


def test_a_subclass_inherits_the_cost_but_not_the_title():
    class Mine(ConfidenceRegularization):
        pass

    assert described(load("confreg"))[:2] == ("confidence regularization", "trains a teacher too")
    assert described(adopt(Mine()))[:2] == ("", "trains a teacher too")


@pytest.mark.parametrize("name", ["title", "cost", "revision"])
def test_a_plugin_may_use_these_names_for_its_own_things(name):
    with_buffer, with_parameter, with_layer = Bare(), Bare(), Bare()
    with_buffer.register_buffer(name, torch.ones(2))
    setattr(with_parameter, name, torch.nn.Parameter(torch.ones(2)))
    setattr(with_layer, name, torch.nn.Identity())
    with_method = type("Mine", (Bare,), {name: lambda self: 7})()

    assert getattr(with_buffer, name).tolist() == getattr(with_parameter, name).tolist() == [1, 1]
    assert getattr(with_layer, name)(7) == getattr(with_method, name)() == 7
    for plugin in (with_buffer, with_parameter, with_layer, with_method):
        assert described(adopt(plugin)) == ("", "", 1)


def test_every_attribute_that_a_plugin_lists_can_be_read():
    """pluggy 1.6 looks for hooks by reading each of them."""
    plugin = Bare()
    assert [name for name in dir(plugin) if not hasattr(plugin, name)] == []
