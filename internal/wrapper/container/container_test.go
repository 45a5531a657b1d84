package container

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
)

func TestTaskEnv(t *testing.T) {
	const step = " SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2"
	for name, c := range map[string]struct{ env, copies, path string }{
		"ours alone":               {env: "GAVEL_GPU_TYPE=k80 _GAVEL_JOB=7.1 HOME=/h", copies: "GAVEL_GPU_TYPE=k80 _GAVEL_JOB=7.1"},
		"never the token":          {env: "_GAVEL_SLURM_JWT=secret"},
		"a path is not evaluated":  {env: "GAVEL_CONTROL_DIR=/$a`b\\", copies: "GAVEL_CONTROL_DIR=/\\$a\\`b\\\\"},
		"not another job's":        {env: "APPTAINERENV__GAVEL_ADAPTER=/old APPTAINERENV_GAVEL_RUN_ID=1 GAVEL_RUN_ID=2", copies: "GAVEL_RUN_ID=2"},
		"a task's own type":        {env: "APPTAINERENV_GAVEL_GPU_TYPE=v100 GAVEL_GPU_TYPE=k80 _GAVEL_GPUS=x" + step, copies: "GAVEL_GPU_TYPE=k80 _GAVEL_GPUS=x"},
		"no type for tasks unborn": {env: "APPTAINERENV_GAVEL_GPU_TYPE=v100 GAVEL_GPU_TYPE=k80 _GAVEL_GPUS=x", copies: "_GAVEL_GPUS=x"},
		"an image's PYTHONPATH":    {env: "_GAVEL_ADAPTER=/a PYTHONPATH=/ab", copies: "_GAVEL_ADAPTER=/a", path: "/a:/ab"},
		"the adapter once":         {env: "_GAVEL_ADAPTER=/a PYTHONPATH=/a:/b", copies: "_GAVEL_ADAPTER=/a", path: "/a:/b"},
	} {
		env := TaskEnv(strings.Fields(c.env))
		for _, prefix := range []string{"APPTAINERENV_", "SINGULARITYENV_"} {
			var copies []string
			for _, entry := range env {
				if rest, found := strings.CutPrefix(entry, prefix); found {
					copies = append(copies, rest)
				}
			}
			if got := strings.Join(copies, " "); got != c.copies || env.Get("PYTHONPATH") != c.path {
				t.Errorf("%s: got %q with %s, and PYTHONPATH=%s; want %q and %s", name, got, prefix, env.Get("PYTHONPATH"), c.copies, c.path)
			}
		}
	}
}

func TestApptainer(t *testing.T) {
	apply := func(env jobenv.Env, dirs ...string) jobenv.Env {
		vars, err := Apptainer(env, []string{"PYTHONUNBUFFERED=1", "PATH=/shims"}, "train", dirs...)
		if err != nil {
			t.Fatal(err)
		}
		return env.With(vars...)
	}
	parent := apply(jobenv.Env{"SINGULARITY_MOUNT=src=/d,dst=/e,ro"}, "/jobs/1", "/jobs/1/checkpoint", "/jobs/1,b")
	child := apply(parent.With("APPTAINERENV_PYTHONUNBUFFERED=x"), "/jobs/2")
	for _, c := range [][2]string{
		{parent.Get("APPTAINER_MOUNT"), "src=/d,dst=/e,ro\nsrc=/jobs/1,dst=/jobs/1,type=bind\n\"src=/jobs/1,b\",\"dst=/jobs/1,b\",type=bind"},
		{parent.Get("SINGULARITY_MOUNT"), parent.Get("APPTAINER_MOUNT")},
		{parent.Get("APPTAINERENV_PYTHONUNBUFFERED"), "1"},
		{parent.Get("APPTAINERENV_PATH"), ""},
		{child.Get("APPTAINER_MOUNT"), "src=/d,dst=/e,ro\nsrc=/jobs/2,dst=/jobs/2,type=bind"},
		{child.Get("APPTAINERENV_PYTHONUNBUFFERED"), "x"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestUnwritableAdapter(t *testing.T) {
	vars, err := Apptainer(nil, []string{adapter + "=" + filepath.Join(os.DevNull, "adapter")}, "train", "/job")
	if got := jobenv.Env(vars).Get("APPTAINER_MOUNT"); err == nil || got != "src=/job,dst=/job" {
		t.Errorf("got %q, %v; want the job's directory alone, and an error", got, err)
	}
}

func TestReasons(t *testing.T) {
	for text, want := range map[string]string{
		"apptainer exec --nv --writable image train":          "--writable",
		"/bin/singularity -s run -B /a \\\n -w image":         "--writable",
		"cd x; apptainer build a.sif a.def":                   "build",
		"apptainer exec --writable-tmpfs image train":         "",
		"apptainer exec --nv image python train.py -w 4":      "",
		"apptainer run --nv image -w 4":                       "",
		"# apptainer exec --writable image":                   "",
		"bwrap --bind / / \\\n --clearenv train":              "--setenv",
		"bwrap --bind / / train\nother --clearenv":            "",
		"podman run image":                                    "Podman",
		"srun -n2 --container-image=x train":                  "options to gavel-srun",
		"python train.py --name my-docker run --container-id": "",
	} {
		reasons := Obstacles(text)
		if vars, err := Apptainer(nil, nil, text, "/job"); err != nil {
			reasons = append(reasons, err.Error()+jobenv.Env(vars).Get("APPTAINER_MOUNT"))
		}
		if got := strings.Join(reasons, "\n"); (got == "") != (want == "") || !strings.Contains(got, want) || strings.Contains(got, "src=") {
			t.Errorf("%q: got %q, want a reason with %q", text, got, want)
		}
	}
}

func TestSrunOptions(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ours := "/job:/job,/ckpt:/ckpt," + self + ":" + self + ":ro"
	for _, c := range []struct{ env, options, want string }{
		{"", "-n 2 --container=/bundle --container-mounts=/a", "-n 2 --container=/bundle --container-mounts=/a"},
		{"", "--container-image=x -n 2", "--container-image=x -n 2 --container-mounts=" + ours},
		{"", "--container-mounts /a:/b:ro --container-im x --container-mounts=/c", "--container-im x --container-mounts=/a:/b:ro,/c," + ours},
		{"PYXIS_CONTAINER_MOUNTS=/a", "--container-name=x --container-mount-home", "--container-name=x --container-mount-home --container-mounts=/a," + ours},
		{"PYXIS_CONTAINER_IMAGE=x PYXIS_CONTAINER_MOUNTS=/a", "--container-mounts=/b", "--container-mounts=/b," + ours},
	} {
		got, err := SrunOptions(strings.Fields(c.options), strings.Fields(c.env), "/job", "/job/call-1", "/ckpt")
		if diff := cmp.Diff(strings.Fields(c.want), got); diff != "" || err != nil {
			t.Errorf("%s %s: %v (-want +got):\n%s", c.env, c.options, err, diff)
		}
	}
	if got, err := SrunOptions([]string{"--container-image=x"}, nil, "/a,b"); err == nil || !strings.Contains(err.Error(), `"/a,b"`) {
		t.Errorf("a path with a comma gave %q, %v", got, err)
	}
}
