import pytest

from kreduce_operator.controller.image import JobImage


def pod(image, id=""):
    status = {"containerStatuses": [{"name": "worker", "imageID": id}]}
    return {"spec": {"containers": [{"name": "worker", "image": image}]}, "status": status}


@pytest.mark.parametrize(
    ("name", "id", "reference"),
    [
        ("host:5000/team/job:v1", "host:5000/team/job@sha256:a", "host:5000/team/job:v1@sha256:a"),
        ("job", "docker-pullable://job@sha256:a", "job@sha256:a"),
        ("job@sha256:b", "docker.io/library/job@sha256:a", "job@sha256:b"),
        ("job:v1", "sha256:a", "job:v1"),
        ("job:v1", "docker.io/library/import-2026-01-01@sha256:a", "job:v1"),
    ],
)
def test_later_pods_ask_for_the_first_pods_digest_if_a_registry_has_it(name, id, reference):
    image = JobImage(name, "", None)
    assert (image.check(pod(name, id)), image.reference) == (None, reference)


def test_a_digest_that_cannot_be_pulled_gives_way_to_the_tag_and_a_comparison():
    image = JobImage("job:v1", "job@sha256:a", None)
    assert image.give_up_digest(pod(image.reference))
    assert not image.give_up_digest(pod(image.reference))
    assert image.is_unproven(pod("job:v1"))
    assert image.check(pod("job:v1", "mirror/job@sha256:a")) is None
    assert "job:v1 changed" in image.check(pod("job:v1", "job@sha256:b")).message


def test_a_moved_tag_of_the_chart_fails_no_job():
    image = JobImage("kreduce:dev", "sha256:a", "kreduce:dev")
    assert image.check(pod("kreduce:dev", "sha256:b")) is None


def test_only_a_job_on_the_chart_s_image_moves_to_another_and_only_once():
    assert not JobImage("job:v1", "job@sha256:a", None).renew()
    image = JobImage("kreduce:1", "kreduce@sha256:a", "kreduce:2")
    assert (image.renew(), image.reference, image.renew()) == (True, "kreduce:2", False)
