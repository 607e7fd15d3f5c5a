"""Installs prof with pip, from a git URL and from its wheel. A folder of wheels stands in for the package index."""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
from harness import ALL_REDUCE, BIN, ROOT, assert_in_lockstep, leave_unsanitized, need_namespaces, simulated_only

pytestmark = [simulated_only, pytest.mark.alone, pytest.mark.xdist_group("wheel")]

SIM = BIN.parent / "lib/sim"
TOOLS = Path(os.environ.get("PROF_TOOLS", Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "prof-tools")))
CUPTI_13 = "nvidia/cu13/lib/libcupti.so.13"
CUPTI_12 = "nvidia/cuda_cupti/lib/libcupti.so.12"


def output_of(*command, timeout=120, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=timeout, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def write_wheel(folder, name, version, files, requires=()):
    """Writes a wheel that holds the files, which map a path in site-packages to its bytes."""
    stem = f"{name.replace('-', '_')}-{version}"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files = {
        **files,
        f"{stem}.dist-info/METADATA": "\n".join([*fields, *(f"Requires-Dist: {each}" for each in requires), ""]),
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        for path, content in files.items():
            wheel.writestr(path, content)
        wheel.writestr(f"{stem}.dist-info/RECORD", "".join(f"{path},,\n" for path in files))


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    """Returns a folder with the build's back end, and with stand-ins for the wheels of NVIDIA and PyTorch."""
    leave_unsanitized("the wheel is a build of its own, with no sanitizer")
    sites = [str(site) for site in TOOLS.glob("wheel/lib/python3*/site-packages")]
    if not sites:
        pytest.skip("scikit-build-core is not installed; see scripts/install-deps wheel")
    folder = tmp_path_factory.mktemp("index")
    for each in importlib.metadata.distributions(path=sites[:1]):
        if each.name not in ("pip", "setuptools", "wheel"):
            paths = [path for path in each.files if not re.search(r"^\.\.|\.dist-info/|\.pyc$", str(path))]
            files = {str(path): path.read_binary() for path in paths}
            write_wheel(folder, each.name, each.version, files, each.requires or ())
    cupti = next(SIM.glob("libcupti.so.*")).read_bytes()
    for version in ("13.0.85", "13.1.115"):
        write_wheel(folder, "nvidia-cuda-cupti", version, {CUPTI_13: cupti})
    for version in ("12.8.90", "12.9.79"):
        write_wheel(folder, "nvidia-cuda-cupti-cu12", version, {CUPTI_12: cupti})
    write_wheel(folder, "torch", "2.10.0", {}, ["nvidia-cuda-cupti-cu12==12.8.90"])
    write_wheel(folder, "torch", "2.11.0", {}, ["nvidia-cuda-cupti==13.0.85.*"])
    return folder


class Environment:
    """A fresh virtual environment, whose pip sees only the stand-in for the index."""

    def __init__(self, folder, index):
        self.folder, self.index = folder, index
        self.prof, self.python = folder / "bin/prof", folder / "bin/python"
        output_of("/usr/bin/python3", "-m", "venv", "--without-pip", folder)
        (self.site,) = folder.glob("lib/python3*/site-packages")

    def pip(self, *arguments, env=(), timeout=120):
        variables = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
        variables.update(env, PIP_CONFIG_FILE=os.devnull, PIP_NO_INDEX="1", PIP_FIND_LINKS=str(self.index))
        variables.update(PIP_CACHE_DIR=str(self.index / "cache"), PIP_DISABLE_PIP_VERSION_CHECK="1")
        return output_of(TOOLS / "wheel/bin/pip", "--python", self.python, *arguments, env=variables, timeout=timeout)

    def versions(self):
        return {each.name: each.version for each in importlib.metadata.distributions(path=[str(self.site)])}


@pytest.fixture(scope="module")
def from_git(index, tmp_path_factory):
    """Installs the working tree by a git URL, and removes the repository. No other test compiles."""
    source = tmp_path_factory.mktemp("source")
    for name in output_of("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "--all"], ["commit", "--message=Test"]):
        output_of(*git, *words)
    url = f"git+file://{source}@{output_of(*git, 'rev-parse', 'HEAD').strip()}"
    environment = Environment(tmp_path_factory.mktemp("from git"), index)
    # With the settings and the relative paths of the build under test, ccache has all the objects already.
    cache = (BIN.parent / "CMakeCache.txt").read_text()
    settings = re.findall(r"^(CMAKE_CXX_COMPILER(?:_LAUNCHER)?|PROF_WERROR):\w+=(.*)", cache, re.MULTILINE)
    options = [f"--config-settings=cmake.define.{name}={value}" for name, value in settings]
    clone = tmp_path_factory.mktemp("clone")
    variables = {"TMPDIR": str(clone), "CCACHE_BASEDIR": str(clone)}
    environment.pip("install", "--config-settings=build-dir=build", *options, url, env=variables, timeout=1800)
    shutil.rmtree(source)
    return environment


@pytest.fixture(scope="module")
def wheel(from_git, index):
    """pip keeps the wheel that it builds from a URL with a commit."""
    (path,) = (index / "cache").rglob("prof-*.whl")
    return path


@pytest.fixture(scope="module")
def from_wheel(wheel, index, tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("from wheel"), index)
    environment.pip("install", wheel)
    return environment


def libraries_of(program):
    return dict(re.findall(r"^\s*(\S+) => (/.*) \(0x", output_of("ldd", program), re.MULTILINE))


def on_bare_node(lab, environment):
    """Returns a prefix that hides the CUDA toolkit and the machine's copies of the libraries that the wheel brings.

    The command gets the simulated driver, but not the simulated CUPTI. Only NVIDIA's wheel has that.
    """
    need_namespaces()
    kept = {name for program in (environment.python, BIN / "scenario", "/bin/mount") for name in libraries_of(program)}
    hidden = {each.name for each in environment.site.glob("prof_program/lib/prof/bundled/*")} - kept
    known = re.findall(r"^\s*(\S+) .* => (.*)", output_of("/sbin/ldconfig", "-p"), re.MULTILINE)
    files = {os.path.realpath(path) for name, path in known if name in hidden or name.startswith("libcupti")}
    assert any("libzmq" in file for file in files)
    files |= {os.path.realpath(file) for file in Path("/usr/local/cuda/").rglob("libcupti.so*")}
    (lab.folder / "driver").mkdir()
    shutil.copy(SIM / "libcuda.so.1", lab.folder / "driver")
    setup = "".join(f"mount --bind /dev/null {file} && " for file in files) + 'exec "$@"'
    variables = [f"HOME={lab.folder}", f"PATH={environment.folder}/bin:/usr/bin:/bin", "LD_LIBRARY_PATH=driver"]
    return ["unshare", "--mount", "sh", "-c", setup, "sh", "env", "-i", *variables]


def cupti_used(lab, prefix):
    return re.search(
        r"CUPTI: .* from (.*libcupti\.so\.\d+)", lab.start(*prefix, "prof", "--doctor", driver=()).finish()
    )[1]


@pytest.mark.parametrize("way", ["from_git", "from_wheel"])
def test_the_main_job_runs_with_nothing_else_installed(lab, request, way):
    environment = request.getfixturevalue(way)
    assert environment.versions().keys() == {"prof", "nvidia-cuda-cupti"}
    node = on_bare_node(lab, environment)
    assert cupti_used(lab, node) == str(environment.site / CUPTI_13)
    options = ["--communicator", "tcp", "--lockstep-kernel-launch", "-k", "regex:nccl", "-c", "1", "--call-stack"]
    job = ["prof", *options, "-o", "report", *lab.script("repeat 9; launch gemm; nccl-allreduce 4096; done")]
    place = ["WORLD_SIZE=2", f"MASTER_PORT={os.getpid() % 30000 + 2000}"]
    peers = [lab.start(*node, *place, f"RANK={rank}", *job, driver=()) for rank in range(2)]
    output = "".join(peer.finish() for peer in peers)
    assert output.count(" ok\n") == 2
    assert "==WARNING==" not in output

    def imported(*options):
        return output_of(*node, "prof", "--import", "report", *options, cwd=lab.folder)

    assert_in_lockstep([json.loads(line) for line in imported("--json").splitlines()], range(2), ALL_REDUCE)
    assert " main in scenario\n" in imported()
    imported("--html", "report.html", "--export-hdf5", "report.h5")
    assert (lab.folder / "report.h5").read_bytes().startswith(b"\x89HDF")


def test_the_wheel_has_each_library_once_and_none_of_nvidias(wheel, from_wheel):
    assert re.fullmatch(r"prof-[\d.]+-py3-none-linux_\w+\.whl", wheel.name)
    assert output_of(from_wheel.prof, "--version") == f"prof {from_wheel.versions()['prof']}\n"
    libraries = [each for each in zipfile.ZipFile(wheel).infolist() if ".so" in each.filename]
    assert len({each.CRC for each in libraries}) == len(libraries)
    assert not [each for each in libraries if re.search("libcuda|libcupti|nvperf", each.filename)]
    assert (from_wheel.site / "prof_report/py.typed").exists()
    assert (from_wheel.folder / "share/man/man1/prof.1").exists()
    assert os.access(from_wheel.folder / "share/prof/slurm/profile-rank0.sh", os.X_OK)


@pytest.mark.parametrize(("torch", "first"), [("2.10.0", "torch"), ("2.11.0", "torch"), ("2.11.0", "prof")])
def test_pytorch_keeps_the_cupti_that_it_pins(wheel, index, tmp_path, torch, first):
    environment = Environment(tmp_path, index)
    packages = [f"torch=={torch}", f"{wheel}[cu12]"]
    for package in packages if first == "torch" else reversed(packages):
        environment.pip("install", package)
    name, pinned = ("nvidia-cuda-cupti-cu12", "12.8.90") if torch == "2.10.0" else ("nvidia-cuda-cupti", "13.0.85")
    assert environment.versions()[name] == pinned
    environment.pip("check")


def test_cupti_is_found_in_the_site_packages_that_a_cluster_provides(lab, wheel, index):
    cluster, own = Environment(lab.folder / "cluster", index), Environment(lab.folder / "own", index)
    cluster.pip("install", "torch==2.11.0")
    (own.site / "cluster.pth").write_text(f"{cluster.site}\n")
    own.pip("install", wheel)
    assert own.versions().keys() == {"prof"}
    assert cupti_used(lab, on_bare_node(lab, own)) == str(cluster.site / CUPTI_13)


def test_the_program_sees_nothing_of_the_python_that_starts_prof(lab, from_wheel):
    def seen_under(prof):
        program = ["sh", "-c", 'grep SigIgn /proc/self/status; echo "${LC_CTYPE-unset} $ODD"; exit 7']
        variables = {b"PATH": b"/usr/bin:/bin", b"HOME": bytes(lab.folder), b"ODD": b"a=\xff"}
        command = [prof, "--quiet", *program]
        done = subprocess.run(command, env=variables, cwd=lab.folder, capture_output=True, check=False, timeout=60)
        return done.returncode, done.stdout

    status, output = seen_under(from_wheel.prof)
    assert (status, output) == seen_under(BIN / "prof")
    assert status == 7
    assert b"unset a=\xff\n" in output


def test_the_module_asks_for_pandas_and_then_opens_a_report(from_wheel):
    examples = from_wheel.folder / "share/prof/examples"
    command = [from_wheel.python, examples / "compare_ranks.py", examples / "allreduce.prof-rep"]
    assert "run pip install pandas" in subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert ALL_REDUCE in output_of(*command, env={"PYTHONPATH": "/usr/lib/python3/dist-packages"})
