package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// soon leaves a working day to mend a renewal that has stopped.
const soon = 24 * time.Hour

func (e *exam) checkToken(ctx context.Context) {
	claims, _ := e.client.Claims(e.settings) // it has just been used
	e.checkRights(ctx, claims.User)
	switch left := claims.Expires.Sub(e.client.Clock().Now()); {
	case claims.Expires.IsZero():
	case left < soon:
		e.findNoRenewal(warning, "it expires in "+left.Round(time.Minute).String(), e.settings)
	default:
		e.find(fine, "token", "valid until "+claims.Expires.Format("2006-01-02 15:04 MST"))
	}
	if info, err := os.Stat(e.TokenFile); err == nil && info.Mode()&0o004 != 0 {
		e.find(fault, "token", "every user can read "+e.TokenFile+", and so act as a Slurm administrator", "chmod 600 "+e.TokenFile)
	}
}

func (e *exam) checkRights(ctx context.Context, user string) {
	if user == "" {
		e.find(warning, "rights", "the token names no user, so it cannot be seen whether that is a Slurm administrator")
		return
	}
	if user == "root" || e.settings != nil && user == e.settings.SlurmUser() {
		e.find(fine, "rights", user+" is a Slurm administrator")
		return
	}
	cure := []string{"sacctmgr -i add user " + user + " account=root", "sacctmgr -i modify user " + user + " set adminlevel=admin"}
	switch level, err := e.client.AdminLevel(ctx, user); {
	case err != nil:
		e.find(warning, "rights", "cannot ask slurmdbd whether "+user+" is an administrator: "+err.Error(), cure...)
	case level != "Administrator":
		e.find(fault, "rights", fmt.Sprintf("%s has AdminLevel=%s, and only an administrator can write admin_comment", user, level), cure...)
	default:
		e.find(fine, "rights", user+" is a Slurm administrator")
	}
}

// findNoRenewal reports a token that is missing, refused or old, with the reason
// why gavel-token.service cannot make one, if the settings show it.
func (e *exam) findNoRenewal(level, text string, settings rest.Settings) {
	const key = "jwt_key=/etc/slurm/jwt_hs256.key"
	var cure []string
	if e.TokenFile == "" {
		cure = append(cure, "in Gavel's config: slurm: {token_file: /etc/gavel/token}")
	}
	parameters := settings["AuthAltParameters"]
	if strings.Contains(parameters, "jwks=") && !strings.Contains(parameters, "jwt_key=") {
		e.find(level, "token", text+"; Slurm has only a JWKS, and no key with which to make tokens", append(cure,
			"have your identity provider renew the token in "+cmp.Or(e.TokenFile, "/etc/gavel/token")+", and: systemctl disable --now gavel-token.timer",
			"or in slurm.conf and slurmdbd.conf, with a new key of 32 random bytes: AuthAltParameters="+parameters+","+key)...)
		return
	}
	e.find(level, "token", text, append(cure, "systemctl start gavel-token.service", "systemctl enable --now gavel-token.timer")...)
}
