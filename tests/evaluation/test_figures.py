from matplotlib.figure import Figure

from debiasqa._evaluation.figures import svg


def test_the_last_bits_of_a_coordinate_change_no_byte_and_text_keeps_its_digits():
    def drawn(points):
        figure = Figure(figsize=(1, 1))
        figure.add_axes((points / 72, 0.2, 0.5, 0.5), title="<b lr=0.0000125>")
        return svg(figure)

    assert drawn(12.3456785 - 1e-12) == drawn(12.3456785 + 1e-12) != drawn(12.35)
    assert "&lt;b lr=0.0000125&gt;" in drawn(12)
