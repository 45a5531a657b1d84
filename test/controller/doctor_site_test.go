package controller

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

var renewToken = map[string]string{"/usr/local/bin/gavel-renew-token": sandbox.Path("etc/gavel-renew-token")}

func TestDoctorWarnsWhereASecondRunSkipsTheProlog(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string]string{"no flags": "PrologFlags", "Alloc": "PrologFlags=Alloc"} {
		options := sandbox.Options{
			Nodes: []string{"v1", "v2"}, Conf: []string{"Prolog=/etc/slurm/note", flags},
			Files: map[string]string{"/etc/slurm/note": "#!/bin/sh\necho $SLURMD_NODENAME >>/tmp/prologs\n"},
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sandbox.OnBothReleases(t, options, func(t *testing.T, s *sandbox.Sandbox) {
				id := s.Sbatch("alice", "-N2", "--gpus=2", "--wrap", `srun true; [ -n "$SLURM_RESTART_COUNT" ] || { echo ran; sleep 600; }`)
				s.Await("the first run", func() bool { return s.Output(id) == "ran" })
				s.Run("root", `scontrol requeue "$1"`, id)
				s.AwaitState(id, "PENDING")
				s.Run("root", `scontrol update "job=$1" StartTime=now+2`, id)
				s.AwaitState(id, "COMPLETED")
				skipped := strings.Count(s.ReadFile("/tmp/prologs"), "v2") < 2

				s.Configure("")
				output := doctor(t, s, true)
				want := s.Release() == sandbox.Slurm2411 && name == "no flags"
				if warned := strings.Contains(output, "in slurm.conf: PrologFlags=Alloc"); skipped != want || warned != want {
					t.Errorf("the prolog was skipped: %t; doctor says:\n%s", skipped, output)
				}
			})
		})
	}
}

func TestDoctorFindsAnScontrolThatServicesWouldNot(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1"}, Mounts: renewToken})
	s.Configure("slurm: {scontrol: /opt/slurm/bin/scontrol}")
	s.Run("root", `mkdir -p /opt/slurm/bin; mv /usr/bin/scontrol /opt/slurm/bin; rm "$1"`, sandbox.TokenFile)
	const renew = "gavel-renew-token gavel " + sandbox.TokenFile
	if output, err := s.Try("root", renew); err == nil || !strings.Contains(output, "link it into /usr/local/bin") {
		t.Errorf("%v: %s", err, output)
	}
	const cure = "ln -s /opt/slurm/bin/scontrol /usr/local/bin/scontrol"
	doctor(t, s, false, `^fault +token `, `^warning +scontrol .* outside systemd's PATH.*\n +`+cure+`$`)
	s.Run("root", cure+"; "+renew)
	if output := doctor(t, s, true); strings.Contains(output, "PATH") {
		t.Errorf("after the cure:\n%s", output)
	}
}

// identityProvider returns a JWKS, and a token for an hour that has a user in a claim of its own.
func identityProvider(t *testing.T, user string) (jwks, token string) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"preferred_username":%q,"iat":%d,"exp":%d}`, user, time.Now().Unix(), time.Now().Add(time.Hour).Unix())
	token = encode([]byte(`{"alg":"RS256","typ":"JWT","kid":"1"}`)) + "." + encode(claims)
	digest := sha256.Sum256([]byte(token))
	signature, err := rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest[:])
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf(`{"keys":[{"kty":"RSA","alg":"RS256","kid":"1","e":"AQAB","n":%q}]}`, encode(key.N.Bytes())), token + "." + encode(signature)
}

func TestASiteWithOnlyAJWKS(t *testing.T) {
	t.Parallel()
	jwks, token := identityProvider(t, "gavel")
	options := sandbox.Options{Nodes: []string{"v1"}, Mounts: renewToken, Files: map[string]string{"/etc/slurm/jwks.json": jwks}}
	sandbox.OnBothReleases(t, options, func(t *testing.T, s *sandbox.Sandbox) {
		s.Configure("")
		s.Run("root", `sed -i 's|jwt_key=.*|jwks=/etc/slurm/jwks.json,userclaimfield=preferred_username|' /etc/slurm/slurm{,dbd}.conf; rm "$1"`, sandbox.TokenFile)
		s.RestartDaemon("slurmdbd")
		s.RestartDaemon("slurmctld")
		s.RestartDaemon("v1")
		s.Await("the node", func() bool { return s.Run("root", "sinfo -h -o %T") == "idle" })
		if output, err := s.Try("root", "gavel-renew-token gavel "+sandbox.TokenFile); err == nil || !strings.Contains(output, "JWKS") {
			t.Errorf("%v: %s", err, output)
		}
		const cause = `.*Slurm has only a JWKS.*\n +have your identity provider renew the token in /etc/gavel/token`
		doctor(t, s, false, `^fault +token `+cause)

		s.Run("gavel", `umask 077; echo "$2" >"$1"`, sandbox.TokenFile, token)
		doctor(t, s, true, `^ok +rights +gavel is a Slurm administrator`, `^warning +token +it expires in `+cause)
		s.Run("root", "scontrol update NodeName=v1 State=DRAIN Reason=test")
		s.Spawn("gavel", "gavel-slurmctl", "run")
		id := s.Sbatch("alice", "--gpus=1", "--wrap", "echo ran")
		s.Await("the job to be parked", func() bool { return s.Run("root", "squeue -h -o %r") == "BeginTime" })
		s.Run("root", "scontrol update NodeName=v1 State=RESUME")
		s.Await("the job's run", func() bool { return s.Output(id) == "ran" })
	})
}
